; RUN: hexweave opt %s --passes simplify

define i32 @chains(i32 %x, i32 %y) {
  %a = add i32 3, %x
  %b = sub i32 %a, 1
  %c = add i32 %b, %y
  %d = sub i32 %c, %y
  %e = mul i32 %d, 8
  ret i32 %e
}
; check: @chains
; check: add i32 %x, 2
; nextln: shl i32
; nextln: ret i32

define i32 @equal_values_keep_only_shared_promises(i32 %x, i32 %y) {
  %a = add nsw i32 %x, %y
  %b = add i32 %y, %x
  %c = mul i32 %a, %b
  ret i32 %c
}
; check: @equal_values_keep_only_shared_promises
; check: add i32 %x, %y
; nextln: mul i32

define i32 @small_division(i8 %byte) {
  %x = zext i8 %byte to i32
  %q = sdiv i32 %x, 9
  ret i32 %q
}
; check: @small_division
; check: mul nuw i32 %x, 57
; nextln: lshr i32
; sameln: , 9

define i32 @negative_dividends_are_not_shifted(i32 %x) {
  %q = sdiv i32 %x, 4
  ret i32 %q
}
; check: @negative_dividends_are_not_shifted
; check: sdiv i32 %x, 4

define i32 @implied_branch(i32 %n) {
entry:
  %many = icmp sgt i32 %n, 7
  br i1 %many, label %again, label %few
again:
  %some = icmp ne i32 %n, 0
  br i1 %some, label %yes, label %never
yes:
  ret i32 1
never:
  ret i32 99
few:
  ret i32 0
}
; check: @implied_branch
; not: 99
; check: }
