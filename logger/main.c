#include "logger/logger.h"

int main(int argc, char **argv)
{
    return stage_main(&logger_stage, argc, argv);
}
