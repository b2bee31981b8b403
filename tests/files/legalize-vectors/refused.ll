; FAIL: hexweave compile %s
; check: a vector of more than 4096 lanes
define void @f(ptr %p, ptr %q) {
  %whole = load <5000 x i8>, ptr %p
  store <5000 x i8> %whole, ptr %q
  ret void
}
