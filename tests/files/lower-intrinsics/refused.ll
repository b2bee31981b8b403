; FAIL: hexweave compile %s -mcpu=hexagonv60
; FAIL: hexweave compile %s
; check: `llvm.hexagon.M2.mnaci` needs hexagonv66
; check: `llvm.hexagon.V6.vaddw` is for 64-byte HVX
define i32 @f(i32 %a, ptr %p) {
  %x = call i32 @llvm.hexagon.M2.mnaci(i32 %a, i32 %a, i32 %a)
  %v = call <16 x i32> @llvm.hexagon.V6.vaddw(<16 x i32> zeroinitializer, <16 x i32> zeroinitializer)
  store <16 x i32> %v, ptr %p
  ret i32 %x
}

declare i32 @llvm.hexagon.M2.mnaci(i32, i32, i32)
declare <16 x i32> @llvm.hexagon.V6.vaddw(<16 x i32>, <16 x i32>)
