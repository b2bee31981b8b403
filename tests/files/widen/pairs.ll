; RUN: hexweave opt %s --passes widen --verify-each

define void @swap(ptr %p) {
  %q = getelementptr i8, ptr %p, i32 4
  %b = load i32, ptr %q, align 4
  %a = load i32, ptr %p, align 8
  store i32 %b, ptr %p, align 8
  store i32 %a, ptr %q, align 4
  ret void
}
; check: @swap
; check: load <2 x i32>
; not: load
; check: store <2 x i32>
; nextln: ret void

define i32 @apart(ptr %p, ptr %other) {
  %q = getelementptr i8, ptr %p, i32 4
  %a = load i32, ptr %p, align 8
  store i32 0, ptr %other, align 4
  %b = load i32, ptr %q, align 4
  %r = getelementptr i8, ptr %p, i32 8
  %c = load i32, ptr %r, align 4
  %ab = add i32 %a, %b
  %abc = add i32 %ab, %c
  ret i32 %abc
}
; check: @apart
; not: <2 x i32>
