; RUN: hexweave opt %s --passes canonical-loops,uncarry,simplify --verify-each

; check: define void @differences
; not: phi i16
; check: load i16
; check: load i16
define void @differences(ptr noalias %out, ptr noalias %in, i32 %n) {
entry:
  %first = load i16, ptr %in
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %previous = phi i16 [ %first, %entry ], [ %now, %loop ]
  %next = add nuw nsw i32 %i, 1
  %from = getelementptr inbounds i16, ptr %in, i32 %next
  %now = load i16, ptr %from
  %difference = sub i16 %now, %previous
  %to = getelementptr inbounds i16, ptr %out, i32 %i
  store i16 %difference, ptr %to
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; The store overwrites what was loaded, so only the phi still has it.
; check: define void @in_place
; check: phi i16
define void @in_place(ptr %x, i32 %n) {
entry:
  %first = load i16, ptr %x
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %previous = phi i16 [ %first, %entry ], [ %now, %loop ]
  %next = add nuw nsw i32 %i, 1
  %at = getelementptr inbounds i16, ptr %x, i32 %next
  %now = load i16, ptr %at
  %difference = sub i16 %now, %previous
  store i16 %difference, ptr %at
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %exit
exit:
  ret void
}
