; RUN: hexweave opt %s --passes reduce-strength --verify-each

; The first address is right only where its load runs, so the second must not be derived from it.
define i16 @guarded(ptr %v, i32 %bit, i1 %is_even) {
entry:
  br label %loop
loop:
  %i = load volatile i32, ptr %v, align 4
  %or = or disjoint i32 %i, %bit
  %first = getelementptr i16, ptr %v, i32 %or
  %a = call i16 @hexweave.load.if(ptr align 2 %first, i1 %is_even)
  %add = add i32 %i, %bit
  %second = getelementptr i16, ptr %v, i32 %add
  %b = load i16, ptr %second, align 2
  %again = icmp ne i16 %a, %b
  br i1 %again, label %loop, label %done
done:
  ret i16 %b
}
; check: %second = getelementptr i16, ptr %v, i32 %add
; nextln: %b = load i16, ptr %second
