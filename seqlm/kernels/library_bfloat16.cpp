// The kernels that train, with the factors of every product rounded to bfloat16.

#define BFLOAT16_PRODUCTS
#include "library.cpp"
