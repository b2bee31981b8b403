; RUN: hexweave opt %s --passes legalize-integers,simplify --verify-each

; Exactly the three bytes are read and written.
; not: i24
; check: load i16
; check: load i8
; check: store i16
; check: store i8
; not: i24
define void @f(ptr %p) {
  %old = load i24, ptr %p, align 4
  %new = mul i24 %old, 3
  store i24 %new, ptr %p, align 4
  ret void
}
