// The steps that decide on the GPU whether residues may make a product, and how its lines are scaled.
#pragma once
#include "cuda/plan/schemes/scheme.h"

// What the guard leaves for the panels.
typedef struct {
  SurveyedOperand a, b;
  Ruling *verdict;
  ResidueDivisor *reducers;
  double seconds;  // That a refusal wastes.
} Findings;

// It may use `room` bytes of the workspace for a while. False if the method does not suit the magnitudes.
bool add_guard_steps(Findings *findings, Plan *plan, const Problem *problem, const Method *method,
                     int64_t room);

// The time in which a warp does one float64 instruction, counted in ordinary ones.
double float64_instructions(const Hardware *hardware);
