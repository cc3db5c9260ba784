/* Wren in a private heap for each VM: what refers to what, and the heap's life. Blocks move only at a SAFEPOINT. */
#include <pthread.h>

#include "wren_vm.h"

/* Every reference goes through one of these two, which store what they get back. */
#define VISIT(slot) ((slot) = gc_visit(visitor, (slot)))
#define VISIT_VALUE(slot) (IS_OBJ(slot) ? (slot) = OBJ_VAL(gc_visit(visitor, AS_OBJ(slot))) : 0)

struct types types;

static void visit_values(gc_visitor *visitor, ValueBuffer *values) {
  VISIT(values->data);
  for (int i = 0; i < values->count; i++) VISIT_VALUE(values->data[i]);
}

static void visit_names(gc_visitor *visitor, SymbolTable *names) {
  VISIT(names->data);
  for (int i = 0; i < names->count; i++) VISIT(names->data[i]);
}

static void trace_instance(gc_visitor *visitor, void *block, void *) {
  ObjInstance *instance = block;
  VISIT(instance->obj.classObj);
  for (int i = 0, count = instance->obj.classObj->numFields; i < count; i++) VISIT_VALUE(instance->fields[i]);
}

static void trace_list(gc_visitor *visitor, void *block, void *) {
  visit_values(visitor, &((ObjList *)block)->elements);
}

static void trace_map(gc_visitor *visitor, void *block, void *) {
  ObjMap *map = block;
  VISIT(map->entries);
  for (uint32_t i = 0; i < map->capacity; i++) {
    VISIT_VALUE(map->entries[i].key);
    VISIT_VALUE(map->entries[i].value);
  }
}

static void trace_class(gc_visitor *visitor, void *block, void *) {
  ObjClass *class = block;
  VISIT(class->obj.classObj);
  VISIT(class->superclass);
  VISIT(class->name);
  VISIT_VALUE(class->attributes);
  VISIT(class->methods.data);
  for (int i = 0; i < class->methods.count; i++)
    if (class->methods.data[i].type == METHOD_BLOCK) VISIT(class->methods.data[i].as.closure);
}

static void trace_function(gc_visitor *visitor, void *block, void *) {
  ObjFn *function = block;
  VISIT(function->code.data);
  VISIT(function->module);
  VISIT(function->debug);
  VISIT(function->debug->name);
  VISIT(function->debug->sourceLines.data);
  visit_values(visitor, &function->constants);
}

static void trace_module(gc_visitor *visitor, void *block, void *) {
  ObjModule *module = block;
  VISIT(module->name);
  visit_names(visitor, &module->variableNames);
  visit_values(visitor, &module->variables);
}

/* The variable is in a fiber's stack, or once closed in the upvalue itself. It may outlive that fiber. */
static void trace_upvalue(gc_visitor *visitor, void *block, void *) {
  ObjUpvalue *upvalue = block;
  VISIT(upvalue->value);
  VISIT_VALUE(*upvalue->value);
}

static void trace_fiber(gc_visitor *visitor, void *block, void *) {
  ObjFiber *fiber = block;
  /* The top of a full stack is the address of the next block, so it must not be visited. */
  ptrdiff_t height = fiber->stackTop - fiber->stack;
  VISIT(fiber->stack);
  fiber->stackTop = fiber->stack + height;
  for (Value *slot = fiber->stack; slot < fiber->stackTop; slot++) VISIT_VALUE(*slot);
  VISIT(fiber->frames);
  for (CallFrame *frame = fiber->frames; frame < fiber->frames + fiber->numFrames; frame++) {
    VISIT(frame->closure);
    VISIT(frame->ip);
    VISIT(frame->stackStart);
  }
  /* A closed upvalue keeps a stale link, so the list is followed from here. */
  for (ObjUpvalue **link = &fiber->openUpvalues; *link; link = &(*link)->next) VISIT(*link);
  VISIT(fiber->caller);
  VISIT_VALUE(fiber->error);
}

/* A host may keep the address of a foreign object's data. This holds a live one in place, as a pin would, but lets it
 * die. */
static void trace_foreign(gc_visitor *visitor, void *block, void *) {
  gc_visit_range(visitor, &block, sizeof block);
  VISIT(((Obj *)block)->classObj);
}

/* No safepoint lies between the instruction that sets `lastModule` and those that read it. */
static void visit_roots(gc_visitor *visitor, void *context) {
  WrenVM *vm = context;
  VISIT(vm->modules);
  VISIT(vm->fiber);
  visit_names(visitor, &vm->methodNames);
  for (WrenHandle *handle = vm->handles; handle; handle = handle->next) VISIT_VALUE(handle->value);
  /* Wren's C code has copies of these, so they must stay where they are. */
  gc_visit_range(visitor, vm->tempRoots, vm->numTempRoots * sizeof *vm->tempRoots);
}

static gc_type described(gc_type_info info) {
  gc_type type = gc_type_register(&info);
  if (!type) err(70, "wren");
  return type;
}

static gc_type traced(const char *name, gc_trace_fn trace) {
  return described((gc_type_info){.name = name, .trace = trace});
}

static void register_types(void) {
  /* From its function on, a closure is all plain pointers. */
  uint64_t closure_words = UINT64_MAX << offsetof(ObjClosure, fn) / sizeof(void *);
  types = (struct types){
      .ObjClass = traced("class", trace_class),
      .ObjClosure = described((gc_type_info){.name = "closure", .pointer_words = closure_words}),
      .ObjFiber = traced("fiber", trace_fiber),
      .ObjFn = traced("function", trace_function),
      .ObjForeign = traced("foreign", trace_foreign),
      .ObjInstance = traced("instance", trace_instance),
      .ObjList = traced("list", trace_list),
      .ObjMap = traced("map", trace_map),
      .ObjModule = traced("module", trace_module),
      .ObjUpvalue = traced("upvalue", trace_upvalue),
      .ObjRange = GC_LEAF,
      .FnDebug = GC_LEAF,
      .early_string = described((gc_type_info){.name = "early string"}),
  };
}

void open_heap(WrenVM *vm) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_types);
  vm->heap = checked(gc_heap_new(0, visit_roots, vm));
  vm->barrier = checked(gc_heap_barrier(vm->heap));
}

/* The running fiber's stack changes all the time, and with it what its open upvalues refer to. So these count as
 * changed whenever a fiber starts or goes on. */
void fiber_runs(WrenVM *vm) {
  if (!vm->fiber) return;
  CHANGED(vm->fiber);
  for (ObjUpvalue *upvalue = vm->fiber->openUpvalues; upvalue; upvalue = upvalue->next) CHANGED(upvalue);
}

static int give_class(void *block, void *string_class) {
  if (gc_type_of(block) == types.early_string) ((Obj *)block)->classObj = string_class;
  return 0;
}

/* With the built-in classes pinned, neither the VM's fields nor the headers of their objects need a visit. */
void finish_core(WrenVM *vm) {
  ObjClass *classes[] = {vm->boolClass, vm->classClass, vm->fiberClass,  vm->fnClass,    vm->listClass,  vm->mapClass,
                         vm->nullClass, vm->numClass,   vm->objectClass, vm->rangeClass, vm->stringClass};
  for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
    if (gc_pin(classes[i]) != 0) err(70, "wren");
  if (gc_heap_walk(vm->heap, give_class, vm->stringClass) != 0) err(70, "wren");
}

/* The code that sets a VM up holds pointers across its one run of the interpreter. */
void safepoint(WrenVM *vm) {
  if (vm->stringClass) gc_heap_safepoint(vm->heap);
  fiber_runs(vm);
}

/* Primitives and foreign methods call this with pointers in hand, so it must not pack. The compiler's objects are not
 * roots. */
void wrenCollectGarbage(WrenVM *vm) {
  if (!vm->compiler) gc_heap_collect(vm->heap);
  fiber_runs(vm);
}

void wrenFreeVM(WrenVM *vm) {
  gc_heap_destroy(vm->heap);
  vm->config.reallocateFn(vm, 0, vm->config.userData);
}
