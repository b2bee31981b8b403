; RUN: hexweave opt %s --passes canonical-loops,reduce-strength --verify-each

; Two neighbours share one pointer, rows need no multiplication, and both loops count down.
define void @rows(ptr %v, i32 %width, i32 %height) {
entry:
  br label %outer
outer:
  %y = phi i32 [ 0, %entry ], [ %y1, %latch ]
  %row = mul i32 %y, %width
  br label %inner
inner:
  %x = phi i32 [ 0, %outer ], [ %x1, %inner ]
  %index = add i32 %row, %x
  %here = getelementptr i16, ptr %v, i32 %index
  %right = getelementptr i16, ptr %here, i32 3
  %value = load i16, ptr %right, align 2
  store i16 %value, ptr %here, align 2
  %x1 = add i32 %x, 1
  %more = icmp ne i32 %x1, %width
  br i1 %more, label %inner, label %latch
latch:
  %y1 = add i32 %y, 1
  %again = icmp ne i32 %y1, %height
  br i1 %again, label %outer, label %done
done:
  ret void
}
; check: @rows
; not: mul
; check: inner:
; nextln: $(pointer=%[\w.]+) = phi ptr
; nextln: phi i32 [ %width
; nextln: load i16, ptr $pointer
; nextln: ptr $pointer, i32 -6
; check: icmp ne i32
; sameln: , 0

; A count that would need a division is left to the hardware-loop pass to judge.
define void @variable_step(ptr %v, i32 %n, i32 %step) mustprogress {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  store i32 %i, ptr %v, align 4
  %next = add nsw i32 %i, %step
  %again = icmp slt i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret void
}
; check: @variable_step
; not: udiv
; check: icmp slt i32 %next, %n

; A test of the data gets a branch of its own, and leaves the latch to the counter.
define void @two_tests(ptr %text, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr i8, ptr %text, i32 %i
  %byte = load volatile i8, ptr %at, align 1
  %next = add i32 %i, 1
  %is_end = icmp eq i8 %byte, 0
  %is_last = icmp eq i32 %next, %n
  %stop = or i1 %is_end, %is_last
  br i1 %stop, label %done, label %loop
done:
  ret void
}
; check: @two_tests
; not: or i1
; check: br i1
; check: icmp eq i32
; sameln: , 0
; nextln: br i1

; Its last value is computed after it, and then the loop has nothing left to do.
define i32 @only_counts(i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %more, %loop ]
  %more = add i32 %sum, 3
  %next = add i32 %i, 1
  %again = icmp ne i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}
; check: @only_counts
; not: phi
; check: mul i32 %n, 3
; nextln: ret
