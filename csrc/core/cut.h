// Which axis of a product is cut by groups whose sizes are on the GPU. Host and GPU.
#pragma once

#define CUT_NOTHING 0
#define CUT_ROWS 1
#define CUT_COLUMNS 2
#define CUT_DEPTH 3
#define CUTS_LINES(cut) ((cut) == CUT_ROWS || (cut) == CUT_COLUMNS)
