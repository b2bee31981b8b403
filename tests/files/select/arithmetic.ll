; RUN: hexweave opt %s --passes select,clean-machine

; check: @halfword_products
; check: M2_mpy_acc_hl_s0
; not: A2_sxth
define i32 @halfword_products(i32 %sum, i32 %word, i16 %half) {
  %high = ashr i32 %word, 16
  %low = sext i16 %half to i32
  %product = mul i32 %low, %high
  %total = add i32 %sum, %product
  ret i32 %total
}

; check: @q31
; check: M2_mpy_up_s1_sat
define i32 @q31(i32 %a, i32 %b) {
  %x = sext i32 %a to i64
  %y = sext i32 %b to i64
  %product = mul i64 %x, %y
  %scaled = ashr i64 %product, 31
  %bounded = call i64 @llvm.smin.i64(i64 %scaled, i64 2147483647)
  %raised = call i64 @llvm.smax.i64(i64 %bounded, i64 -2147483648)
  %result = trunc i64 %raised to i32
  ret i32 %result
}

; The clamp already extends its result.
; check: @clamp
; check: A2_sath
; not: A2_sxth
define signext i16 @clamp(i32 %x) {
  %raised = call i32 @llvm.smax.i32(i32 %x, i32 -32768)
  %bounded = call i32 @llvm.smin.i32(i32 %raised, i32 32767)
  %result = trunc i32 %bounded to i16
  ret i16 %result
}

; check: @almost_a_clamp
; not: A2_sath
; check: A2_min
define i32 @almost_a_clamp(i32 %x) {
  %raised = call i32 @llvm.smax.i32(i32 %x, i32 -32767)
  %bounded = call i32 @llvm.smin.i32(i32 %raised, i32 32767)
  ret i32 %bounded
}

; check: @field
; check: S2_extractu
; check: S2_asr_i_r_acc
define i32 @field(i32 %x, i32 %y) {
  %shifted = lshr i32 %x, 5
  %field = and i32 %shifted, 63
  %scaled = ashr i32 %y, 3
  %sum = add i32 %field, %scaled
  ret i32 %sum
}

; check: @by_seven
; check: M2_mpysu_up
; check: @by_variable
; check: __hexagon_divsi3
define i32 @by_seven(i32 %x) {
  %quotient = sdiv i32 %x, 7
  ret i32 %quotient
}

define i32 @by_variable(i32 %x, i32 %y) {
  %quotient = sdiv i32 %x, %y
  ret i32 %quotient
}

; A call would forbid a hardware loop.
; check: @in_a_loop
; not: __hexagon
; check: M2_mpyu_up
; not: __hexagon
define i32 @in_a_loop(i32 %start, i32 %divisor) {
entry:
  br label %loop
loop:
  %x = phi i32 [ %start, %entry ], [ %quotient, %loop ]
  %quotient = udiv i32 %x, %divisor
  %more = icmp ugt i32 %quotient, 9
  br i1 %more, label %loop, label %exit
exit:
  ret i32 %quotient
}
