# The BCNN paper's experiment on EMO-DB: seven emotions, ten speakers. It wants a GPU.
#   hf-emotion crossval --config examples/configs/bcnn_emodb.yaml -o bcnn-emodb
corpus: emodb
architecture: bcnn
preset: paper  # its size, and 500 epochs of batch 40 at a rate of 1e-4 that falls by 1% an epoch
variant: multi-head  # or cnn, bcnn, blstm, single-head
protocol: paper
repeats: 3
