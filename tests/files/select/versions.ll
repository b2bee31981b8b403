; RUN: hexweave compile %s -mcpu=hexagonv65
; RUN: hexweave compile %s -mcpu=hexagonv67

; check: jump __hexagon_adddf3
; check: call __extendhfsf2
; check: dfadd
; check: call __extendhfsf2
define double @sum(double %a, double %b) "frame-pointer"="all" {
  %sum = fadd double %a, %b
  ret double %sum
}

define void @square(ptr %p) {
  %x = load half, ptr %p, align 2
  %square = fmul half %x, %x
  store half %square, ptr %p, align 2
  ret void
}
