; FAIL: hexweave compile %s
; check: an aggregate value with more than 4096 fields is not supported
define void @f(ptr %p, ptr %q) {
  %whole = load [100000000 x i32], ptr %p
  store [100000000 x i32] %whole, ptr %q
  ret void
}
