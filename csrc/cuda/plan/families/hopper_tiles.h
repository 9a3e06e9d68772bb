// The Hopper kernel's tiles in fine steps, with which a product of any shape can fill its last wave.
#pragma once
#include "cuda/plan/multiply.h"

extern const FittedTiles hopper_fitted_tiles;
