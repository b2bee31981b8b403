; RUN: hexweave opt %s --passes simplify

define i32 @forwards_past_other_memory(ptr noalias %p, ptr %q, i32 %x) {
  store i32 1, ptr %p, align 4
  store i32 %x, ptr %p, align 4
  %next = getelementptr i8, ptr %p, i32 4
  store i32 2, ptr %next, align 4
  store i32 3, ptr %q, align 4
  %y = load i32, ptr %p, align 4
  ret i32 %y
}
; check: @forwards_past_other_memory
; not: store i32 1
; check: ret i32 %x

define i32 @keeps_what_may_alias(ptr %p, ptr %q) {
  store i32 1, ptr %p, align 4
  %seen = load i32, ptr %q, align 4
  store i32 2, ptr %p, align 4
  store i32 %seen, ptr %q, align 4
  %y = load i32, ptr %p, align 4
  ret i32 %y
}
; check: @keeps_what_may_alias
; check: store i32 1
; check: %y = load

define i32 @keeps_a_load_that_the_loop_overwrites(ptr %p, i32 %n) {
entry:
  store i32 0, ptr %p, align 4
  br label %loop
loop:
  %sum = load i32, ptr %p, align 4
  %more = add i32 %sum, 3
  store i32 %more, ptr %p, align 4
  %again = icmp slt i32 %more, %n
  br i1 %again, label %loop, label %done
done:
  %first = load volatile i32, ptr %p, align 4
  ret i32 %first
}
; check: @keeps_a_load_that_the_loop_overwrites
; check: %sum = load
; check: load volatile
