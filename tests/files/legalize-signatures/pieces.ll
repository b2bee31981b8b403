; RUN: hexweave opt %s --passes legalize-signatures --verify-each
; RUN: hexweave compile %s --verify-each

; check: i64 @pair(i32 $(=[^,]*), float $(=[^,]*), i32
; check: void @wide(ptr $(=[^,]*), i64 $(=[^,]*), i64
; check: alloca
; check: call void @wide(ptr
define { i32, float } @pair({ i32, float } %both, i24 signext %odd) {
  %word = sext i24 %odd to i32
  %changed = insertvalue { i32, float } %both, i32 %word, 0
  ret { i32, float } %changed
}

define i128 @wide(i128 %x) {
  %twice = add i128 %x, %x
  ret i128 %twice
}

define i32 @caller() {
  %wide = call i128 @wide(i128 -5)
  %odd = trunc i128 %wide to i24
  %both = call { i32, float } @pair({ i32, float } zeroinitializer, i24 signext %odd)
  %first = extractvalue { i32, float } %both, 0
  ret i32 %first
}
