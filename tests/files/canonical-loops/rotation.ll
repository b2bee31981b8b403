; RUN: hexweave opt %s --passes canonical-loops,simplify --verify-each

define i32 @top_tested(i32 %n) {
entry:
  br label %test
test:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %sum = phi i32 [ 0, %entry ], [ %more, %body ]
  %again = icmp slt i32 %i, %n
  br i1 %again, label %body, label %done
body:
  %more = xor i32 %sum, %i
  %next = add nsw i32 %i, 1
  br label %test
done:
  ret i32 %sum
}
; check: @top_tested
; check: icmp sgt i32 %n, 0
; check: body:
; check: icmp slt i32 %next, %n
; nextln: br i1 %again, label %body

declare i1 @poll()

define void @a_call_is_not_copied(ptr %p) {
entry:
  br label %test
test:
  %again = call i1 @poll()
  br i1 %again, label %body, label %done
body:
  store i32 0, ptr %p, align 4
  br label %test
done:
  ret void
}
; check: @a_call_is_not_copied
; check: call i1 @poll
; not: call i1 @poll
