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

; The loaded entry meets the next byte in one step; the rest of the old checksum has met it before.
define i32 @checksum(ptr %table, ptr %p, i32 %n) {
entry:
  br label %loop
loop:
  %crc = phi i32 [ -1, %entry ], [ %next, %loop ]
  %byte = load volatile i32, ptr %p, align 4
  %mixed = xor i32 %byte, %crc
  %index = and i32 %mixed, 255
  %at = getelementptr i32, ptr %table, i32 %index
  %entry.value = load i32, ptr %at, align 4
  %rest = lshr i32 %crc, 8
  %next = xor i32 %entry.value, %rest
  %again = icmp ne i32 %byte, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %next
}
; check: @checksum
; check: $(late=%[\w.]+) = phi i32 [ -1, %entry ], [ %entry.value, %loop ]
; nextln: $(early=%[\w.]+) = phi i32 [ 0, %entry ], [ %rest, %loop ]
; check: xor i32 $early, %byte
; nextln: %mixed = xor i32 $late,
