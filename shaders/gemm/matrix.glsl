// The cooperative-matrix types. Their size, UNIT_M x UNIT_N x UNIT_K, is one the device offers.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

CONSTANT(13, uint, UNIT_M, 16u);
CONSTANT(14, uint, UNIT_N, 16u);
CONSTANT(15, uint, UNIT_K, 16u);
CONSTANT(16, uint, SUBGROUP, 32u);

#ifdef I8
#define Factor int8_t
#define Factor4 i8vec4
#elif defined(BF16)
#extension GL_EXT_bfloat16 : require
#define Factor bfloat16_t
#define Factor4 bf16vec4
#else
#define Factor float16_t
#define Factor4 f16vec4
#endif
#define MatrixA coopmat<Factor, gl_ScopeSubgroup, UNIT_M, UNIT_K, gl_MatrixUseA>
#define MatrixB coopmat<Factor, gl_ScopeSubgroup, UNIT_K, UNIT_N, gl_MatrixUseB>
#define MatrixSum coopmat<Sum, gl_ScopeSubgroup, UNIT_M, UNIT_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#define NO_SUMS (MatrixSum(0))  // not a function: one that returns a matrix crashes RADV
