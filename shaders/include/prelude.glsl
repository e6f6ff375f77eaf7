// Lets one source serve Vulkan and GLES, which has neither specialization nor push constants.
//
//   LOCAL_SIZE(n);                      the workgroup's width: the constant THREADS, n by default
//   CONSTANT(id, type, NAME, default);  fixed when the program is built; ids start at 1
//   PARAMS { ... };                     set per launch; scalars and 4-vectors, 128 bytes at most
//
// On GLES the backend defines gc_constant_NAME and fills the uniform block gc_Params.
#ifndef GC_PRELUDE
#define GC_PRELUDE

#ifdef VULKAN
#define CONSTANT(id, type, name, value) layout(constant_id = id) const type name = value
#define LOCAL_SIZE(n) CONSTANT(0, uint, THREADS, uint(n)); layout(local_size_x_id = 0) in
#define PARAMS layout(push_constant) uniform gc_Params
#else
#define CONSTANT(id, type, name, value) const type name = gc_constant_##name
#define LOCAL_SIZE(n) CONSTANT(0, uint, THREADS, uint(n)); layout(local_size_x = gc_constant_THREADS) in
#define PARAMS layout(std140, binding = 0) uniform gc_Params
#endif

// The workgroup's number in a grid that the host folded to fit the device's limits. The last row
// of such a grid can hold spare workgroups.
uint flat_group() {
    return (gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y) * gl_NumWorkGroups.x
        + gl_WorkGroupID.x;
}

#endif
