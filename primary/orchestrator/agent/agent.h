/* `anytest host`: supervises one host's pipeline for the orchestrator on standard input. */
#pragma once

/* Returns the exit status, once nothing of the pipeline is left. */
int agent_serve(void);
