; A position-independent program finds its thread-local variables without the dynamic linker's help.
; RUN: hexweave opt %s --passes simplify | hexweave compile -
; check: own@TPREL
; check: foreign@IEGOT
; not: GDPLT

@own = dso_local thread_local global i32 5
@foreign = external thread_local global i32

define ptr @own_address() {
  ret ptr @own
}

define ptr @foreign_address() {
  ret ptr @foreign
}

!llvm.module.flags = !{!0, !1}
!0 = !{i32 8, !"PIC Level", i32 2}
!1 = !{i32 7, !"PIE Level", i32 2}
