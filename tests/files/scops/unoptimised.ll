; Top-tested loops, 64-bit addresses, and an exit value that the front end has not folded.
; RUN: hexweave scops %s
target datalayout = "e-m:e-i64:64-f80:128-n8:16:32:64-S128"

define void @exit_value(ptr %flags, ptr %P, ptr %Q) {
entry:
  br label %outer
outer:
  %i = phi i32 [ 0, %entry ], [ %i.next, %latch ]
  %more = icmp slt i32 %i, 40
  br i1 %more, label %test, label %end
test:
  %i.wide = sext i32 %i to i64
  %at = getelementptr inbounds i32, ptr %flags, i64 %i.wide
  %flag = load i32, ptr %at
  %set = icmp ne i32 %flag, 0
  br i1 %set, label %inner, label %latch
inner:
  %j = phi i32 [ 0, %test ], [ %j.next, %body ]
  %j.wide = sext i32 %j to i64
  %short = icmp slt i32 %j, 90
  br i1 %short, label %body, label %after
body:
  %p = getelementptr inbounds i32, ptr %P, i64 %j.wide
  store i32 0, ptr %p
  %j.next = add nsw i32 %j, 1
  br label %inner
after:
  %q = getelementptr inbounds i32, ptr %Q, i64 %j.wide
  store i32 1, ptr %q
  br label %latch
latch:
  %i.next = add nsw i32 %i, 1
  br label %outer
end:
  ret void
}
; check: statement S0 in test, inner, body, after, boxed
; nextln: domain     { S0[i0] : i0 >= 0 and i0 <= 39 }
; check: may_write  { S0[i0] -> P[o0] : i0 >= 0 and i0 <= 39 and o0 >= 0 and o0 <= 89 }
; nextln: may_write  { S0[i0] -> Q[90] : i0 >= 0 and i0 <= 39 }
; nextln: assume no_overlap of flags, P
