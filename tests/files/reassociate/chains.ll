; RUN: hexweave opt %s --passes reassociate --verify-each

define i32 @carried_operand_goes_last(ptr %p, i32 %a, i32 %b, i32 %n) {
entry:
  br label %loop
loop:
  %y = phi i32 [ 0, %entry ], [ %half, %loop ]
  %x = load volatile i32, ptr %p, align 4
  %s1 = add nsw i32 %y, %a
  %s2 = sub nsw i32 %s1, %x
  %s3 = add nsw i32 %s2, %b
  %half = ashr i32 %s3, 1
  %again = icmp ne i32 %x, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %half
}
; check: add i32 %a, %b
; check: loop:
; check: sub i32
; sameln: %x
; nextln: %s3 = add i32
; sameln: %y

define float @floats_keep_their_order(ptr %p, float %a, float %b) {
entry:
  br label %loop
loop:
  %y = phi float [ 0.0, %entry ], [ %s2, %loop ]
  %s1 = fadd float %y, %a
  %s2 = fadd float %s1, %b
  %again = load volatile i1, ptr %p, align 1
  br i1 %again, label %loop, label %done
done:
  ret float %s2
}
; check: fadd float %y, %a
; nextln: fadd float %s1, %b
