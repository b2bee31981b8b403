; RUN: hexweave opt %s --passes canonical-loops,plan-nests,unroll,plan-nests,unroll --remarks --verify-each

declare i1 @outside(i32)

define void @counted(i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  call i1 @outside(i32 %i)
  %next = add nuw i32 %i, 1
  %again = icmp ne i32 %next, %n
  br i1 %again, label %loop, label %done, !llvm.loop !0
done:
  ret void
}
; Three copies and the remainder, however often the passes run.
; check: @counted
; check: call i1
; check: call i1
; check: call i1
; check: call i1
; not: call i1
; check: define void @uncounted

define void @uncounted() {
entry:
  br label %loop
loop:
  %again = call i1 @outside(i32 0)
  br i1 %again, label %loop, label %done, !llvm.loop !2
done:
  ret void
}
; check: call i1
; nextln: br i1
; check: call i1
; nextln: br i1
; check: call i1
; nextln: br i1
; not: call i1
; check: define void @rolled

define void @rolled() {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  call i1 @outside(i32 %i)
  %next = add i32 %i, 1
  %again = icmp ne i32 %next, 2
  br i1 %again, label %loop, label %done, !llvm.loop !3
done:
  ret void
}
; check: phi

define void @endless() {
entry:
  br label %loop
loop:
  %again = call i1 @outside(i32 0)
  br i1 %again, label %loop, label %done, !llvm.loop !5
done:
  ret void
}
; check: endless: missed: the request to unroll it cannot be honoured: its trip count is not a constant

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.count", i32 3}
!2 = distinct !{!2, !1}
!3 = distinct !{!3, !4}
!4 = !{!"llvm.loop.unroll.disable"}
!5 = distinct !{!5, !6}
!6 = !{!"llvm.loop.unroll.full"}
