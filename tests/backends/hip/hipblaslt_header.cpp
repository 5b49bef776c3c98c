// Our declarations of hipBLASLt, against ROCm's own. Compiling this is the test.
#define __HIP_PLATFORM_AMD__
#include "tools/bench/hipblaslt_api.h"

#include <hipblaslt/hipblaslt.h>
#include <type_traits>

#define SAME(theirs, ours) static_assert(int(theirs) == int(ours), #theirs);
#define SAME_CONSTANT(prefix, name, value) SAME(prefix##name, HIPLT_##name)
#define AS_IN_CUBLASLT(prefix, name) SAME(prefix##name, LT_##name)

HIPLT_CONSTANTS(SAME_CONSTANT)
AS_IN_CUBLASLT(HIP_, R_32F)
AS_IN_CUBLASLT(HIP_, R_16F)
AS_IN_CUBLASLT(HIP_, R_16BF)
AS_IN_CUBLASLT(HIP_, R_8F_E4M3)
AS_IN_CUBLASLT(HIP_, R_8F_E5M2)
AS_IN_CUBLASLT(HIPBLAS_, STATUS_SUCCESS)
AS_IN_CUBLASLT(HIPBLASLT_, EPILOGUE_DEFAULT)
AS_IN_CUBLASLT(HIPBLASLT_, EPILOGUE_RELU)
AS_IN_CUBLASLT(HIPBLASLT_, EPILOGUE_BIAS)
AS_IN_CUBLASLT(HIPBLASLT_, EPILOGUE_RELU_BIAS)
AS_IN_CUBLASLT(HIPBLASLT_, EPILOGUE_GELU)
AS_IN_CUBLASLT(HIPBLASLT_, EPILOGUE_GELU_BIAS)
#if HIPBLASLT_VERSION_MAJOR >= 1
HIPLT_7_CONSTANTS(SAME_CONSTANT)
AS_IN_CUBLASLT(HIPBLASLT_, MATMUL_MATRIX_SCALE_OUTER_VEC_32F)
AS_IN_CUBLASLT(HIPBLASLT_, MATMUL_MATRIX_SCALE_VEC128_32F)
AS_IN_CUBLASLT(HIPBLASLT_, MATMUL_MATRIX_SCALE_BLK128x128_32F)
#endif

using heuristic = hipblasLtMatmulHeuristicResult_t;
SAME(sizeof(heuristic), sizeof(hiplt_heuristic))
SAME(sizeof(heuristic::algo), sizeof(hiplt_heuristic::algo))
SAME(offsetof(heuristic, workspaceSize), offsetof(hiplt_heuristic, workspaceSize))
SAME(offsetof(heuristic, state), offsetof(hiplt_heuristic, state))

// A parameter or a result, as far as a call can tell: we declare enums as int, and handles as void.
template <class T>
using passed =
    std::conditional_t<std::is_enum_v<T>, int, std::conditional_t<std::is_pointer_v<T>, void *, T>>;
template <class Result, class... Parameters>
auto as_called(Result (*)(Parameters...)) -> passed<Result> (*)(passed<Parameters>...);

#define SAME_FUNCTION(result, name, parameters)                                \
    static_assert(std::is_same_v<decltype(as_called(&hipblasLt##name)),        \
                                 decltype(as_called(hiplt_functions().name))>, \
                  #name);
HIPLT_FUNCTIONS(SAME_FUNCTION)

int main()
{
}
