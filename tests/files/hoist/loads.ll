; RUN: hexweave opt %s --passes canonical-loops,hoist --verify-each

define void @moves(ptr noalias %out, ptr %gain, i32 %n, i32 %by) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %g = load i32, ptr %gain, align 4
  %q = sdiv i32 %g, %by
  %at = getelementptr i32, ptr %out, i32 %i
  store i32 %q, ptr %at, align 4
  %next = add i32 %i, 1
  %again = icmp ne i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret void
}
; check: @moves
; check: %g = load
; nextln: %q = sdiv
; check: loop:

define void @stays(ptr noalias %out, ptr %rare, i32 %n, i32 %by) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  %aliased = load i32, ptr %out, align 4
  %odd = trunc i32 %aliased to i1
  br i1 %odd, label %sometimes, label %latch
sometimes:
  %may_fault = load i32, ptr %rare, align 4
  %may_trap = sdiv i32 %n, %by
  %sum = add i32 %may_fault, %may_trap
  %at = getelementptr i32, ptr %out, i32 %i
  store i32 %sum, ptr %at, align 4
  br label %latch
latch:
  %next = add i32 %i, 1
  %again = icmp ne i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret void
}
; check: @stays
; check: loop:
; check: %aliased = load
; check: sometimes:
; nextln: %may_fault = load
; nextln: %may_trap = sdiv
