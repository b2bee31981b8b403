; RUN: hexweave opt %s --passes lower-intrinsics,simplify

; A predicate goes from one intrinsic to the next without passing through an integer.
; check: C2_cmpgt(
; not: C2_tfr
; check: C2_mux(
; check: A2_vaddh(
define i32 @f(i32 %a, i32 %b) {
  %p = call i32 @llvm.hexagon.C2.cmplt(i32 %a, i32 %b)
  %least = call i32 @llvm.hexagon.C2.mux(i32 %p, i32 %a, i32 %b)
  ret i32 %least
}

define <4 x i16> @g(<4 x i16> %a, <4 x i16> %b) {
  %sum = add <4 x i16> %a, %b
  ret <4 x i16> %sum
}

declare i32 @llvm.hexagon.C2.cmplt(i32, i32)
declare i32 @llvm.hexagon.C2.mux(i32, i32, i32)
