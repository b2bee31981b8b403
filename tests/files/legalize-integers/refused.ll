; FAIL: hexweave compile %s
; check: this use of `i128` is not supported
define void @f(ptr %p) {
  %old = atomicrmw add ptr %p, i128 1 seq_cst
  ret void
}
