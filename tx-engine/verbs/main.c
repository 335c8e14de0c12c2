#include "tx-engine/verbs/verbs.h"

int main(int argc, char **argv)
{
    return stage_main(&verbs_stage, argc, argv);
}
