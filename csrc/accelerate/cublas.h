// Which products of arrays on a GPU cgemm takes from a library that would hand them to cuBLAS.
#pragma once
#include "accelerate/ledger.h"
#include "core/product.h"
#include "cuda/hardware.h"

// TAKEN_ON_GPU, or why not. It goes by shapes alone, since planning costs more than a call.
Verdict cublas_judge(const Offer *offer, const Product *product, const Hardware *hardware);
