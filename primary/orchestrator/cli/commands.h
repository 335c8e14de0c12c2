/*
 * The commands of `anytest`. Each takes its own name as argv[0] and returns an exit status. What it
 * leaves in `err` is printed.
 */
#pragma once

#include "common/util/error.h"

int commands_dispatch(int argc, char **argv, struct error *err);

int command_run(int argc, char **argv, struct error *err);
int command_fingerprint(int argc, char **argv, struct error *err);
int command_stage(int argc, char **argv, struct error *err);
int command_diagnose(int argc, char **argv, struct error *err);
int command_sweep(int argc, char **argv, struct error *err);
int command_suite(int argc, char **argv, struct error *err);
int command_stats(int argc, char **argv, struct error *err);
int command_collect(int argc, char **argv, struct error *err);
int command_doctor(int argc, char **argv, struct error *err);
int command_list(int argc, char **argv, struct error *err);
