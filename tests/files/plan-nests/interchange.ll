; RUN: hexweave opt %s --passes canonical-loops,plan-nests --remarks --verify-each
; The division is too long a recurrence, and the test inside keeps the columns from being jammed.

define void @columns(ptr %a, i32 %w, i32 %h) {
entry:
  br label %outer
outer:
  %x = phi i32 [ 0, %entry ], [ %x.next, %outer.latch ]
  %column = getelementptr inbounds float, ptr %a, i32 %x
  br label %inner
inner:
  %y = phi i32 [ 0, %outer ], [ %y.next, %inner.latch ]
  %above = getelementptr inbounds [64 x float], ptr %column, i32 %y
  %here = getelementptr inbounds i8, ptr %above, i32 256
  %old = load float, ptr %above, align 4
  %positive = fcmp ogt float %old, 0.0
  br i1 %positive, label %divide, label %inner.latch
divide:
  %part = fdiv float 3.0, %old
  br label %inner.latch
inner.latch:
  %new = phi float [ %old, %inner ], [ %part, %divide ]
  store float %new, ptr %here, align 4
  %y.next = add nuw nsw i32 %y, 1
  %y.more = icmp ne i32 %y.next, %h
  br i1 %y.more, label %inner, label %outer.latch
outer.latch:
  %x.next = add nuw nsw i32 %x, 1
  %x.more = icmp ne i32 %x.next, 64
  br i1 %x.more, label %outer, label %done
done:
  ret void
}
; check: applied: it changed places with the loop inside it
