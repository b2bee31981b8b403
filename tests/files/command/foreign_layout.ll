; FAIL: hexweave compile %s
; check: foreign_layout.ll
; sameln: is another processor's: Hexagon is little-endian with 32-bit pointers

target datalayout = "e-m:e-i64:64-n8:16:32:64-S128"

define void @clear(ptr %at) {
  store i32 0, ptr %at
  ret void
}
