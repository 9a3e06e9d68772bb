// Interprets the epilogue one instruction at a time over a strip of elements, so that each is a vector loop.
#include "cpu/epilogue.h"

#include "cpu/copy.h"
#include "cpu/processor.h"

// The values of a strip, all together, fit the first-level cache. The longest program still gets 8 elements.
enum { VALUES_BYTES = 24 << 10, MOST_STRIP = 1024, STRIP_GRAIN = 8 };

typedef struct {
  const Problem *problem;
  const Loops *loops;
  Origin origin;
  int64_t rows, columns;
  char *sum, *spare;  // The linear scaling's value, and room for c or the sums' own type.
  char *values[PROGRAM_MOST_INSTRUCTIONS], *result;
  ElementType result_type;
} Interpreter;

static MatrixView strip_view(const Interpreter *interpreter, char *run, ElementType type) {
  return matrix_of_rows(run, interpreter->rows, interpreter->columns, interpreter->columns * TYPE_BYTES(type),
                        type);
}

static void load_strip(const Interpreter *interpreter, char *run, ElementType type, const MatrixView *view) {
  const MatrixView to = strip_view(interpreter, run, type);
  const MatrixView from = matrix_block(view, &interpreter->origin, to.rows, to.columns);
  cpu_copy_matrix(&to, &from);
}

// Integers may have been summed in int32 or float64. Whether those convert straight to `type` as the
// problem's own type of sum would have.
static bool converts_directly(const Problem *problem, ElementType sum_type, ElementType type) {
  if (!TYPE_IS_INTEGER(problem->sum_type) || sum_type == problem->sum_type) return true;
  return TYPE_IS_INTEGER(type) ? TYPE_IS_INTEGER(sum_type) : problem->sum_type == TYPE_INT64;
}

static bool scales(const Problem *problem) {
  const Epilogue *epilogue = &problem->epilogue;
  return problem->c.data || !scalar_equals(epilogue->alpha.value, epilogue->type, 1);
}

bool epilogue_only_converts(const Problem *problem, ElementType sum_type) {
  const Epilogue *epilogue = &problem->epilogue;
  if (epilogue->program || scales(problem) || !converts_directly(problem, sum_type, epilogue->type))
    return false;
  return sum_type == epilogue->type ||
         (TYPE_IS_INTEGER(epilogue->type) && TYPE_IS_INTEGER(problem->out.type));
}

static void run_linear_scaling(const Interpreter *interpreter, const MatrixView *sums) {
  const Problem *problem = interpreter->problem;
  const Epilogue *epilogue = &problem->epilogue;
  const int count = (int)(interpreter->rows * interpreter->columns);
  if (!sums) {
    memset(interpreter->sum, 0, (size_t)count * TYPE_BYTES(epilogue->type));
  } else if (converts_directly(problem, sums->type, epilogue->type)) {
    const MatrixView to = strip_view(interpreter, interpreter->sum, epilogue->type);
    cpu_copy_matrix(&to, sums);
  } else {
    const MatrixView wide = strip_view(interpreter, interpreter->spare, TYPE_INT64);
    cpu_copy_matrix(&wide, sums);
    convert_run(interpreter->sum, epilogue->type, wide.data, problem->sum_type, count);
  }
  if (!scales(problem)) return;
  if (problem->c.data) load_strip(interpreter, interpreter->spare, epilogue->type, &problem->c);
  interpreter->loops->scale(interpreter->sum, problem->c.data ? interpreter->spare : NULL,
                            sums ? epilogue->alpha.value : scalar_zero(), epilogue->beta.value,
                            epilogue->type, count);
}

static void run_program(const Interpreter *interpreter) {
  const Epilogue *epilogue = &interpreter->problem->epilogue;
  const int count = (int)(interpreter->rows * interpreter->columns);
  char *const *values = interpreter->values;
  for (int i = 0; i < epilogue->program->length; i++) {
    const Instruction *instruction = &epilogue->program->instructions[i];
    const uint8_t *operands = instruction->operands;
    switch (instruction->operation) {
      case OPERATION_SUM:
      case OPERATION_CONSTANT: break;  // Already in place.
      case OPERATION_ARGUMENT:
        load_strip(interpreter, values[i], instruction->type, &interpreter->problem->arguments[operands[0]]);
        break;
      case OPERATION_CONVERT:
        convert_run(values[i], instruction->type, values[operands[0]], instruction->operand_type, count);
        break;
      default:
        interpreter->loops->apply[instruction->operation](
            values[i], instruction,
            (const char *[]){values[operands[0]], values[operands[1]], values[operands[2]]}, count);
    }
  }
}

// Shares out `memory` among the values, fills in the constants, and returns how many elements a strip holds.
static int64_t lay_out_values(Interpreter *interpreter, char *memory, int64_t elements) {
  const Epilogue *epilogue = &interpreter->problem->epilogue;
  const Program *program = epilogue->program;
  const int length = program ? program->length : 0;
  const int sum_bytes = TYPE_BYTES(epilogue->type), spare_bytes = MAXIMUM(sum_bytes, 8);
  int bytes = sum_bytes + spare_bytes;
  for (int i = 0; i < length; i++) bytes += TYPE_BYTES(program->instructions[i].type);
  const int64_t room = VALUES_BYTES / bytes;
  const int64_t grain = room >= 32 ? 32 : STRIP_GRAIN;
  const int64_t strip = MINIMUM(MINIMUM(room / grain * grain, MOST_STRIP), ROUND_UP(elements, STRIP_GRAIN));

  interpreter->sum = memory, memory += strip * sum_bytes;
  interpreter->result = interpreter->sum, interpreter->result_type = epilogue->type;
  interpreter->spare = memory, memory += strip * spare_bytes;
  for (int i = 0; i < length; i++) {
    const Instruction *instruction = &program->instructions[i];
    const ElementType type = instruction->type;
    interpreter->values[i] = instruction->operation == OPERATION_SUM ? interpreter->sum : memory;
    if (instruction->operation == OPERATION_CONSTANT) {
      ALIGNED(16) char constant[16];
      run_store(constant, 0, program->constants[instruction->operands[0]], type);
      const MatrixView to = matrix_of_rows(memory, 1, strip, 0, type);
      const MatrixView from = {.data = constant, .rows = 1, .columns = strip, .type = type};
      copy_bits(&to, &from);
    }
    interpreter->result = interpreter->values[i], interpreter->result_type = type;
    memory += strip * TYPE_BYTES(type);
  }
  return strip;
}

static void store_strip(const Interpreter *interpreter) {
  const MatrixView from = strip_view(interpreter, interpreter->result, interpreter->result_type);
  const MatrixView to =
      matrix_block(&interpreter->problem->out, &interpreter->origin, from.rows, from.columns);
  cpu_copy_matrix(&to, &from);
}

static void fold_strip(const Interpreter *interpreter, const Folding *folding) {
  const Reduction *reduction = interpreter->problem->epilogue.reduction;
  const Origin *origin = &interpreter->origin;
  const MatrixView *all = &folding->tally.partials;
  char *partials = matrix_at(all, origin->row, origin->column / folding->part_columns) +
                   matrix_batch_offset(all, origin->matrix);
  for (int i = 0; i < reduction->reducer_count; i++) {
    const Reducer *reducer = &reduction->reducers[i];
    FoldRun run = {interpreter->values[reducer->position], (int)interpreter->columns,
                   origin->row * reduction->row_step + origin->column * reduction->column_step,
                   reduction->column_step};
    for (int64_t row = 0; row < interpreter->rows; row++) {
      interpreter->loops->fold(
          (Partial *)(partials + row * all->row_stride) + reducer->offset * folding->room, reducer, &run);
      run.values += run.count * TYPE_BYTES(reducer->type), run.index += reduction->row_step;
    }
  }
}

static void interpret(const Problem *problem, const Origin *origin, const MatrixView *sums,
                      const Folding *folding) {
  ALIGNED(CACHE_LINE) char memory[VALUES_BYTES];
  Interpreter interpreter;
  interpreter.problem = problem, interpreter.loops = processor()->set.loops;
  const int64_t strip = lay_out_values(&interpreter, memory, sums->rows * sums->columns);

  // Sums that lie along columns are transposed on the way in, which takes a strip of some height. A fold's
  // runs must not follow the block's height, which depends on the threads.
  const int64_t widest =
      folding || matrix_has_contiguous_rows(sums) ? strip : MAXIMUM(STRIP_GRAIN, strip / 16);
  const int64_t columns = MINIMUM(sums->columns, widest), rows = strip / columns;
  for (int64_t row = 0; row < sums->rows; row += rows) {
    for (int64_t column = 0; column < sums->columns; column += columns) {
      interpreter.origin = (Origin){origin->matrix, origin->row + row, origin->column + column};
      interpreter.rows = MINIMUM(rows, sums->rows - row);
      interpreter.columns = MINIMUM(columns, sums->columns - column);
      const MatrixView part = sums->data ? matrix_subview(sums, row, column, rows, columns) : *sums;
      run_linear_scaling(&interpreter, sums->data ? &part : NULL);
      if (problem->epilogue.program) run_program(&interpreter);
      if (folding)
        fold_strip(&interpreter, folding);
      else
        store_strip(&interpreter);
    }
  }
}

void epilogue_finish(const Problem *problem, const Origin *origin, const MatrixView *sums) {
  if (sums->data && epilogue_only_converts(problem, sums->type)) {
    const MatrixView out = matrix_block(&problem->out, origin, sums->rows, sums->columns);
    if (out.data != sums->data) cpu_copy_matrix(&out, sums);
  } else {
    interpret(problem, origin, sums, NULL);
  }
}

void epilogue_fold(const Folding *folding, const Origin *origin, const MatrixView *sums) {
  interpret(folding->band, origin, sums, folding);
}
