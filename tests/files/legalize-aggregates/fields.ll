; RUN: hexweave opt %s --passes legalize-aggregates --verify-each

; check: load i8
; check: load i32
; check: load i32
; not: insertvalue
; check: store i8
; check: store i32
; check: store i32 7
define void @f(ptr %p) {
  %whole = load { i8, [2 x i32] }, ptr %p, align 4
  %changed = insertvalue { i8, [2 x i32] } %whole, i32 7, 1, 1
  store { i8, [2 x i32] } %changed, ptr %p, align 4
  ret void
}
