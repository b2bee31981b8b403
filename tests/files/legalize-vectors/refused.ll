; FAIL: hexweave compile %s
; check: a vector of this type cannot be an operand or result here
define void @f(ptr %p) {
  %odd = load <3 x i8>, ptr %p
  call void asm sideeffect "nop", "r"(<3 x i8> %odd)
  ret void
}
