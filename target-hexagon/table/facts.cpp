// Prints what LLVM's MC layer knows of each Hexagon opcode, one JSON object a line. `extract.py` builds and runs it.
#include "llvm/CodeGen/TargetOpcodes.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCExpr.h"
#include "llvm/MC/MCFixup.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCInstrItineraries.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

// The target's own headers are not installed, but its static libraries export these.
namespace llvm {
struct HexagonMCCodeEmitter {
  uint64_t getBinaryCodeForInstr(const MCInst &, SmallVectorImpl<MCFixup> &, const MCSubtargetInfo &) const;
};
struct HexagonInstPrinter {
  void printInstruction(const MCInst *, uint64_t, raw_ostream &);
};
namespace HexagonMCInstrInfo {
unsigned getUnits(const MCInstrInfo &, const MCSubtargetInfo &, const MCInst &);
unsigned getOtherReservedSlots(const MCInstrInfo &, const MCSubtargetInfo &, const MCInst &);
unsigned getCVIResources(const MCInstrInfo &, const MCSubtargetInfo &, const MCInst &);
}  // namespace HexagonMCInstrInfo
}  // namespace llvm

using namespace llvm;

int main() {
  LLVMInitializeHexagonTargetInfo();
  LLVMInitializeHexagonTargetMC();
  Triple triple{"hexagon"};
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  MCTargetOptions options;
  MCRegisterInfo *registers = target->createMCRegInfo(triple);
  MCAsmInfo *syntax = target->createMCAsmInfo(*registers, triple, options);
  MCInstrInfo *opcodes = target->createMCInstrInfo();
  MCSubtargetInfo *cpu = target->createMCSubtargetInfo(triple, "hexagonv67", "+hvxv67,+hvx-length128b");
  SourceMgr no_source;
  MCContext context{triple, syntax, registers, cpu, &no_source};
  InstrItineraryData itineraries = cpu->getInstrItineraryForCPU("hexagonv67");

  // Without the target's flags, the emitter and the printer treat every operand as a plain expression.
  unsigned count = opcodes->getNumOpcodes();
  std::vector<MCInstrDesc> flagless(count);
  MCInstrInfo plain;
  plain.InitMCInstrInfo(flagless.data(), nullptr, nullptr, nullptr, nullptr, count);
  auto *emitter = reinterpret_cast<HexagonMCCodeEmitter *>(target->createMCCodeEmitter(plain, context));
  auto *printer =
      reinterpret_cast<HexagonInstPrinter *>(target->createMCInstPrinter(triple, 0, *syntax, plain, *registers));
  auto names = [&](ArrayRef<MCPhysReg> regs) {
    json::Array list;
    for (MCPhysReg reg : regs) list.push_back(StringRef(registers->getName(reg)).lower());
    return list;
  };

  for (unsigned opcode = TargetOpcode::GENERIC_OP_END + 1; opcode < count; opcode++) {
    const MCInstrDesc &desc = opcodes->get(opcode);
    unsigned timing = desc.getSchedClass();
    MCInst inst;
    inst.setOpcode(opcode);
    for (unsigned i = 0; i < desc.getNumOperands(); i++)
      inst.addOperand(MCOperand::createExpr(
          MCSymbolRefExpr::create(context.getOrCreateSymbol("OP" + std::to_string(i) + "_"), context)));
    std::string text;
    raw_string_ostream stream(text);
    printer->printInstruction(&inst, 0, stream);

    auto encode = [&](unsigned operand, int64_t value) -> int64_t {
      if (desc.isPseudo()) return 0;
      for (unsigned i = 0; i < inst.size(); i++)
        inst.getOperand(i).setExpr(MCConstantExpr::create(i == operand ? value : 0, context));
      SmallVector<MCFixup> fixups;
      return emitter->getBinaryCodeForInstr(inst, fixups, *cpu);
    };
    int64_t base = encode(0, 0);
    json::Array operands;
    for (unsigned i = 0; i < desc.getNumOperands(); i++) {
      int16_t register_class = desc.operands()[i].RegClass;
      json::Array bits;
      for (unsigned bit = 0; bit < 32; bit++) bits.push_back(encode(i, int64_t{1} << bit) ^ base);
      auto stage = itineraries.getOperandCycle(timing, i);
      operands.push_back(json::Object{
          {"class", register_class < 0 ? "" : registers->getRegClassName(&registers->getRegClass(register_class))},
          {"tied", desc.getOperandConstraint(i, MCOI::TIED_TO)},
          {"stage", stage ? int(*stage) : -1},
          {"bypass", stage ? itineraries.Forwardings[itineraries.Itineraries[timing].FirstOperandCycle + i] : 1},
          {"bits", std::move(bits)}});
    }
    json::Array flags;
    for (auto [name, set] : {std::pair{"pseudo", desc.isPseudo()}, {"load", desc.mayLoad()},
                             {"store", desc.mayStore()}, {"branch", desc.isBranch()}, {"call", desc.isCall()},
                             {"return", desc.isReturn()}, {"indirect", desc.isIndirectBranch()},
                             {"commutes", desc.isCommutable()}, {"effects", desc.hasUnmodeledSideEffects()}})
      if (set) flags.push_back(name);
    outs() << json::Value(json::Object{
                  {"name", opcodes->getName(opcode)},
                  {"syntax", StringRef(text).trim()},
                  {"base", base},
                  {"defs", desc.getNumDefs()},
                  {"operands", std::move(operands)},
                  {"reads", names(desc.implicit_uses())},
                  {"writes", names(desc.implicit_defs())},
                  {"flags", std::move(flags)},
                  {"target_flags", desc.TSFlags},
                  {"slots", HexagonMCInstrInfo::getUnits(*opcodes, *cpu, inst)},
                  {"other_slots", HexagonMCInstrInfo::getOtherReservedSlots(*opcodes, *cpu, inst)},
                  {"units", HexagonMCInstrInfo::getCVIResources(*opcodes, *cpu, inst)}})
           << "\n";
  }
}
