; RUN: hexweave opt %s --passes stack-slots --verify-each

; check: @fields
; not: alloca
; check: phi i32
; not: load
; check: bitcast i32
define float @fields(i1 %which) {
entry:
  %slot = alloca [2 x i32]
  %second = getelementptr i32, ptr %slot, i32 1
  store i32 1, ptr %slot
  store i32 2, ptr %second
  br i1 %which, label %change, label %join
change:
  store i32 3, ptr %second
  br label %join
join:
  %result = load float, ptr %second
  ret float %result
}

; One slot escapes, one is read in part, and one is volatile.
; check: @kept
; check: alloca
; check: alloca
; check: alloca
define i8 @kept(ptr %out) {
  %escapes = alloca i32
  %parted = alloca i32
  %watched = alloca i32
  store ptr %escapes, ptr %out
  store i32 1, ptr %parted
  store volatile i32 1, ptr %watched
  %byte = load i8, ptr %parted
  ret i8 %byte
}
