; RUN: hexweave opt --list-passes
; check: simplify$(=\s+)ssa$(=\s+)optional
; check: allocate$(=\s+)machine$(=\s+)required

; RUN: hexweave compile %s --verify-each --print-after simplify --time-passes -o /dev/null
; check: ; after simplify
; check: ret i32 %x
; check: total

; RUN: hexweave compile %s --skip-passes simplify --stop-after simplify:2
; check: add i32 %x, 0

; RUN: hexweave compile %s --stop-after select | hexweave compile
; check: same:
; check: jumpr r31

; FAIL: hexweave opt %s --passes simplify,polish
; check: there is no pass `polish`

; FAIL: hexweave opt %s --passes allocate
; check: this pass works on machine IR

; FAIL: hexweave compile %s --skip-passes allocate
; check: cannot be skipped

define i32 @same(i32 %x) {
  %y = add i32 %x, 0
  ret i32 %y
}
