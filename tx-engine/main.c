#include "tx-engine/tx.h"

int main(int argc, char **argv)
{
    return stage_main(&tx_stage, argc, argv);
}
