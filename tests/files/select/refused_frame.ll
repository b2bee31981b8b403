; FAIL: hexweave compile %s
; check: the stack frame is larger than 1 GiB
declare void @use(ptr)

define void @f() {
  %huge = alloca [1500000000 x i8]
  call void @use(ptr %huge)
  ret void
}
