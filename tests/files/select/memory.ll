; RUN: hexweave opt %s --passes select,clean-machine

@table = dso_local global [16 x i32] zeroinitializer

; The first load steps the pointer, and the later accesses count from its new value.
; check: @step
; check: L2_loadri_pi
; check: L2_loadrh_io
; sameln: -4
; check: S2_storerf_io
; sameln: -8
; not: A2_sxth
define void @step(ptr %start) {
entry:
  br label %loop
loop:
  %p = phi ptr [ %start, %entry ], [ %next, %loop ]
  %word = load i32, ptr %p, align 4
  %second = getelementptr i8, ptr %p, i32 4
  %half = load i16, ptr %second, align 2
  %wide = sext i16 %half to i32
  %sum = add i32 %word, %wide
  %high = lshr i32 %sum, 16
  %narrow = trunc i32 %high to i16
  store i16 %narrow, ptr %p, align 2
  %next = getelementptr i8, ptr %p, i32 8
  %more = icmp ne i32 %word, 0
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; check: @stride
; check: A2_tfrrcr
; check: L2_loadri_pr
define void @stride(ptr %start, i32 %bytes) {
entry:
  br label %loop
loop:
  %p = phi ptr [ %start, %entry ], [ %next, %loop ]
  %word = load i32, ptr %p, align 4
  %next = getelementptr i8, ptr %p, i32 %bytes
  %more = icmp ne i32 %word, 0
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; check: @modes
; check: L4_loadri_ur
; check: L4_loadri_rr
; check: L4_add_memopw_io
; check: S4_storeiri_io
; check: PS_storeriabs
define void @modes(ptr %p, ptr %q, i32 %i) {
  %entry = getelementptr i32, ptr @table, i32 %i
  %j = load i32, ptr %entry, align 4
  %element = getelementptr i32, ptr %p, i32 %j
  %amount = load i32, ptr %element, align 4
  %old = load i32, ptr %q, align 4
  %new = add i32 %old, %amount
  store i32 %new, ptr %q, align 4
  store i32 7, ptr %p, align 4
  store i32 %i, ptr @table, align 4
  ret void
}

; A store stands between the load and the update.
; check: @no_update
; not: memop
; check: @under_aligned
; check: L2_loadruh_io
; check: L2_loadruh_io
define void @no_update(ptr %p, ptr %q) {
  %old = load i32, ptr %p, align 4
  store i32 0, ptr %q, align 4
  %new = add i32 %old, 1
  store i32 %new, ptr %p, align 4
  ret void
}

define i32 @under_aligned(ptr %p) {
  %word = load i32, ptr %p, align 2
  ret i32 %word
}
