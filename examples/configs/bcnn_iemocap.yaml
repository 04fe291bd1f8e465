# The BCNN paper's experiment on IEMOCAP: four emotions in the improvised dialogs, ten speakers. It wants a GPU.
#   hf-emotion crossval iemocap-improvised IEMOCAP/ --config examples/configs/bcnn_iemocap.yaml -o bcnn-iemocap
corpus: iemocap-improvised
architecture: bcnn
preset: paper  # its size, and 500 epochs of batch 40 at a rate of 1e-4 that falls by 1% an epoch
variant: multi-head  # or cnn, bcnn, blstm, single-head
protocol: paper
repeats: 3
