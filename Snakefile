# From a simulator to one policy with a budget dial, and a report:
#   snakemake --cores 8 --config overrides="env=slot_filling seed=0,1,2"

from snakemake.utils import min_version

min_version("9.0")


include: "workflow/rules/common.smk"
include: "workflow/rules/learning.smk"
include: "workflow/rules/results.smk"


rule all:
    default_target: True
    input:
        rules.analyze.output,
