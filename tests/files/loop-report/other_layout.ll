; RUN: hexweave loops %s --json --function rows
target datalayout = "e-m:e-p:64:64-i64:64-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

define void @rows(ptr %v, i64 %n) {
entry:
  br label %each.row
each.row:
  %row = phi i64 [ 0, %entry ], [ %next, %each.row ]
  %next = add i64 %row, 1
  %again = icmp ne i64 %next, 0
  br i1 %again, label %each.row, label %forever
forever:
  br label %forever
}

define void @filtered() {
entry:
  br label %spin
spin:
  br label %spin
}
; check: "function": "rows",
; nextln: "header": "each.row",
; nextln: "depth": 1,
; check: "trip_count": "18446744073709551616",
; check: "compiled": null
; check: "header": "forever",
; check: "trip_count": null,
; not: filtered
