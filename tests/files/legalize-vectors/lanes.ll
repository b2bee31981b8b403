; RUN: hexweave opt %s --passes legalize-vectors,simplify --verify-each

; A vector that fills a register is moved whole, and one of three lanes is not.
; check: load <2 x i32>
; check: store <2 x i32>
; not: x i16>
; check: sdiv i16
; check: sdiv i16
; check: sdiv i16
; not: x i16>
define void @f(ptr %p, ptr %q) {
  %whole = load <2 x i32>, ptr %p, align 8
  store <2 x i32> %whole, ptr %q, align 8
  %odd = load <3 x i16>, ptr %p, align 2
  %quotient = sdiv <3 x i16> %odd, <i16 3, i16 5, i16 7>
  store <3 x i16> %quotient, ptr %p, align 2
  ret void
}
