; FAIL: hexweave compile %s
; check: the constraint `v` is not supported for a value of 32 bits
; check: refused_constraint.ll:5
define void @f(i32 %x) {
  call void asm sideeffect "nop", "v"(i32 %x)
  ret void
}
