; RUN: hexweave opt %s --passes if-convert,simplify --verify-each

define i32 @both_tests(i32 %a, i32 %b, ptr %p, ptr %q) {
entry:
  %first = icmp sgt i32 %a, 0
  br i1 %first, label %test, label %done
test:
  %second = icmp sgt i32 %b, 0
  br i1 %second, label %then, label %done
then:
  %x = load i32, ptr %p, align 4
  store i32 %x, ptr %q, align 4
  br label %done
done:
  %result = phi i32 [ %a, %entry ], [ %a, %test ], [ %x, %then ]
  ret i32 %result
}
; check: @both_tests
; not: br i1
; check: and i1 %first, %second
; check: load.if
; check: store.if
; check: select

define i32 @division_may_trap(i32 %a, i32 %b) {
entry:
  %is_zero = icmp eq i32 %b, 0
  br i1 %is_zero, label %done, label %divide
divide:
  %q = sdiv i32 %a, %b
  br label %done
done:
  %result = phi i32 [ 0, %entry ], [ %q, %divide ]
  ret i32 %result
}
; check: @division_may_trap
; check: br i1 %is_zero

define void @volatile_stays(i1 %c, ptr %p) {
entry:
  br i1 %c, label %then, label %done
then:
  store volatile i32 1, ptr %p, align 4
  br label %done
done:
  ret void
}
; check: @volatile_stays
; check: br i1 %c

; For an odd number the `or` would not be the sum that it promises to be.
define i32 @promise_holds_on_one_path(i32 %i, i32 %bit, i1 %is_even) {
entry:
  br i1 %is_even, label %even, label %done
even:
  %next = or disjoint i32 %i, %bit
  br label %done
done:
  %result = phi i32 [ 0, %entry ], [ %next, %even ]
  ret i32 %result
}
; check: @promise_holds_on_one_path
; check: %next = add i32 %i, %bit
