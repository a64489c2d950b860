// PoCL optimises and emits a kernel's body three times, once for each of its launchers, but a
// function that the kernel calls only once. ENTRY_APART is ENTRY for the kernels that most programs
// wait for. Its body says ITEM for get_global_id(0), which would make PoCL inline it again.
#include "common/types.cl"

#define BOTH(name) name, name##_offset
// `parameters` and `arguments` are the names of macros that list them, since OpenCL C 1.2 has no
// variadic macros.
#if GROUP == 1
#define ITEM own_item
#define ENTRY_APART(name, parameters, arguments)                       \
  NOINLINE void name##_body(size_t ITEM, parameters);                  \
  ENTRY name(parameters) { name##_body(get_global_id(0), arguments); } \
  NOINLINE void name##_body(size_t ITEM, parameters)
#else
#define ITEM get_global_id(0)
#define ENTRY_APART(name, parameters, arguments) ENTRY name(parameters)
#endif
