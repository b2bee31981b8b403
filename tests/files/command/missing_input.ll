; FAIL: hexweave compile %t.absent.ll
; check: scratch.absent.ll
; sameln: No such file
